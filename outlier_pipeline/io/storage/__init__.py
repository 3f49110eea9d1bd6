"""Local and S3 paths, locks, permissions, temporary storage and atomic publishing."""
