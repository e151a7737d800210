"""The causal-rl command. Each subcommand is a thin call into the library."""
