/* Sandboxes of the default templates that are made before a client asks. None is used twice. */
#pragma once

#include "front/serve/server.h"

/* Tries each template once, so that a mistake shows at the start, and then keeps spares ready. */
int spares_start(struct server *server, struct error *err);

/* As lifecycle_make(). */
int spares_take(struct server *server, const struct template *template, struct sandbox *sandbox,
		struct error *err);
