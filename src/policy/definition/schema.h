#pragma once

#include "base/json.h"

/* The JSON schema of a definition, made from the option table. */
json_t *definition_schema(void);
