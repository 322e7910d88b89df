// The JavaScript kernel.
