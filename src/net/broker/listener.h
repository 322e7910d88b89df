/* The sockets that the supervisor made for the broker. They are silent until listeners_start(). */
#pragma once

#include "net/broker/broker.h"
#include "net/broker_messages.h"

/* Takes the socket over. */
int listeners_add(struct broker *broker, struct broker_listen_message *message, struct error *err);

int listeners_start(struct broker *broker, struct error *err);

/* Takes what was waiting when the run ended, and no more after that. */
void listeners_stop(struct broker *broker);
