"""One module per subcommand, imported on demand."""
