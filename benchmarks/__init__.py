"""Speed and accuracy of dnaclass beside its peers. See README.md in this folder."""
