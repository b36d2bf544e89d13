"""The probe method: linear models on frozen encoders."""
