# Turns presets.txt into the rows of a C array.
/^#/ || NF == 0 { next }
NF != 3 || ($3 != "uploads" && $3 != "downloads") {
	print FILENAME ":" NR ": expected PRESET RULE uploads|downloads" >"/dev/stderr"
	exit 1
}
{ printf "{ \"%s\", \"%s\", \"%s\" },\n", $1, $2, $3 }
