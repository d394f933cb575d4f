"""The chains on which roots are published. Their libraries are in optional extras."""
