"""`Target`, the evaluators behind it, their verification, and reparametrisation."""
