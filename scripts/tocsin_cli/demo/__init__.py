"""`tocsin demo`: a whole federation as real processes on this host."""
