# Turns presets.txt into the rows of a C array.
/^#/ || NF == 0 { next }
NF < 3 || NF > 4 || ($2 != "uploads" && $2 != "downloads") {
	print FILENAME ":" NR ": expected PRESET uploads|downloads RULE" >"/dev/stderr"
	exit 1
}
{ printf "{ \"%s\", \"%s\", \"%s\" },\n", $1, NF == 4 ? $3 " " $4 : $3, $2 }
