"""The providers, and what is done when one fails."""
