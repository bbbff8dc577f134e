"""Files: saved fits, and the checkpoints that runs resume from."""
