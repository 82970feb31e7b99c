"""Ways in which a held-out score can be too good to be true."""
