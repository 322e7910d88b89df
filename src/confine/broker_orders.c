#include "confine/broker_orders.h"

int broker_orders_write(struct broker_orders orders, struct error *err)
{
	orders.lists[ORDER_VERSION] = (struct strings){ (const char *[]){ HUTCH_VERSION }, 1 };
	int fd = parcel_write(orders.lists, ORDER_COUNT);
	return fd < 0 ? fail(err, fd, "write the broker's orders") : fd;
}

int broker_orders_read(struct pool *pool, int fd, struct broker_orders *orders, struct error *err)
{
	*orders = (struct broker_orders){ 0 };
	int status = parcel_read(pool, fd, orders->lists, ORDER_COUNT);
	if (status < 0 && status != -EPROTO)
		return fail(err, status, "read the broker's orders");
	if (status < 0 || !same(broker_order(orders, ORDER_VERSION) ?: "", HUTCH_VERSION))
		return refuse(err, BROKER_PROGRAM
			      " is of another version than hutch. Install both again");
	return 0;
}
