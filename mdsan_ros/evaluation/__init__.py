"""Comparison of estimates with ground truth: metrics, plots and reports."""
