"""The paper's three main claims: saddles are avoided, and Γ falls to a positive limit."""
