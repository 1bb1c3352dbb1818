"""What brings jobs to the lifecycle on Lambda, in `joblane dev` and in the sandbox."""
