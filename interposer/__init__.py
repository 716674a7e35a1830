"""The C library that runs inside the target; this package only ships it."""
