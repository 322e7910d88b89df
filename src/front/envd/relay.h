#pragma once

#include <stdint.h>

/* Joins standard input and output to a port on the loopback. If that is closed, answers a 502. */
int relay_port(uint16_t port);
