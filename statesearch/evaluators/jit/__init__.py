"""How kernels are built: compiling and vectors."""
