"""What k-NN computes, in plain NumPy."""
