"""Fine-tuning to one airframe."""
