#include "plan/core/broker_config.h"

int broker_config_write(struct broker_config config, struct error *err)
{
	config.lists[BROKER_VERSION] = (struct strings){ (const char *[]){ HUTCH_VERSION }, 1 };
	int fd = lists_write(config.lists, BROKER_COUNT);
	return fd < 0 ? fail(err, fd, "write the broker's configuration") : fd;
}

int broker_config_read(struct pool *pool, int fd, struct broker_config *config, struct error *err)
{
	*config = (struct broker_config){ 0 };
	int status = lists_read(pool, fd, config->lists, BROKER_COUNT);
	if (status < 0 && status != -EPROTO)
		return fail(err, status, "read the broker's configuration");
	if (status < 0 || !same(broker_config_first(config, BROKER_VERSION) ?: "", HUTCH_VERSION))
		return refuse(err, BROKER_PROGRAM
			      " is of another version than hutch. Install both again");
	return 0;
}
