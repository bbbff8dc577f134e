"""Compile a trace to machine code with LLVM. Each lane of a vector register holds one point of the batch."""
