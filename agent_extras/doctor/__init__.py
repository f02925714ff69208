"""`gemloop --doctor`: what gemloop sees and what works here, as lines to paste into a bug report."""
