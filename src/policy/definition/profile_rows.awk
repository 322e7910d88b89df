# Turns each profile into a row of a C array: its name, and its text.
FNR == 1 {
	name = FILENAME
	sub(/.*\//, "", name)
	sub(/\.yaml$/, "", name)
	printf "%s{ \"%s\",\n", (NR > 1 ? "},\n" : ""), name
}
{
	gsub(/[\\"?]/, "\\\\&")
	printf "\"%s\\n\"\n", $0
}
END { print "}," }
