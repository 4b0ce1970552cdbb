"""Camera models, rigid transforms over time, and image crops."""
