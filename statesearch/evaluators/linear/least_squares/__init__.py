"""`linear`, `ridge`, `additive` and `lda`, which all rest on one least-squares fit."""
