"""The images, the Compose file and the chart: building them, and running what they describe."""
