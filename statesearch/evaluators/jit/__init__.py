"""How kernels are built: compiling, vectors and threads."""
