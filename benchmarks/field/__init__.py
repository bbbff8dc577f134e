"""The field set: 24 posteriors of posteriordb, written as their users would write them. See docs/field-set.md."""
