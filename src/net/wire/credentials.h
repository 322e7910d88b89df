/* Where hosts look for a credential in a request, and whether what stands there is one of ours. */
#pragma once

#include "net/wire/http.h"
#include "net/wire/parameters.h"

/* A foreign credential is one that is none of the `placeholders`. */
bool credential_is_foreign_field(const struct field *field, const struct strings *placeholders);
bool credential_is_foreign_parameter(const struct parameters *parameters,
				     const struct strings *placeholders);

/* Whether hosts take a query parameter of that name for a credential, and never for data. */
bool credential_names_key(const struct parameter_name *name);
