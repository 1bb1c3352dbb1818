"""The build: turning a project into the folder that Lambda runs."""
