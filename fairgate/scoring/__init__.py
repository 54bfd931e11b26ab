"""Apply the champion to unaudited cases, and explain its flags."""
