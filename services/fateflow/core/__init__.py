"""What all the numerics share. Nothing here opens a file."""
