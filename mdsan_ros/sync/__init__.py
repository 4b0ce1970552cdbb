"""Synchronization of images with their other inputs."""
