"""One module for each subcommand. They import the library inside their functions, so that start-up stays quick."""
