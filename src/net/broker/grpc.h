/* gRPC clients show no body of an HTTP error, so a refusal must reach them as a gRPC status. */
#pragma once

#include "net/broker/filter.h"

/* If the response refuses a gRPC call, makes it one of trailers only that says the same. */
void grpc_reword_refusal(struct transaction *transaction);
