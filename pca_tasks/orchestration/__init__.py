"""What the Prefect tasks, flows and commands need. Importing the package does not load Prefect."""
