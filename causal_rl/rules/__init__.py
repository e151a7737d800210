"""Rules that say when an action has an effect: learning them and planning with them."""
