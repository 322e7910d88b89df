# Turns each file into a C string, named after it: hutch_kernel.py becomes HUTCH_KERNEL_PY.
FNR == 1 {
	name = FILENAME
	sub(/.*\//, "", name)
	sub(/\./, "_", name)
	printf "%sstatic const char %s[] =\n", NR == 1 ? "" : ";\n", toupper(name)
}
{
	gsub(/[\\"?]/, "\\\\&")
	printf "\"%s\\n\"\n", $0
}
END { print ";" }
