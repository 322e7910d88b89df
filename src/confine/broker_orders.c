#include "confine/broker_orders.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"

#define FIRST_TAG 'a'

int broker_orders_write(const struct broker_orders *orders, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	text_printf(&text, "%c%s%c", FIRST_TAG + ORDER_VERSION, HUTCH_VERSION, '\0');
	for (int order = 0; order < ORDER_COUNT; order++)
		for (size_t i = 0; i < orders->lists[order].count; i++)
			text_printf(&text, "%c%s%c", FIRST_TAG + order,
				    orders->lists[order].items[i], '\0');

	AUTO_CLOSE int fd = memfd_create("hutch-orders", MFD_CLOEXEC);
	int status = fd < 0 ? -errno : text.failed ? -ENOMEM : write_all(fd, text.data, text.size);
	if (status == 0 && lseek(fd, 0, SEEK_SET) < 0)
		status = -errno;
	return status < 0 ? fail(err, status, "write the broker's orders") : take_fd(&fd);
}

int broker_orders_read(struct pool *pool, int fd, struct broker_orders *orders, struct error *err)
{
	*orders = (struct broker_orders){ 0 };
	AUTO_TEXT struct text text = { 0 };
	int status = read_all(fd, BROKER_ORDERS_BYTES_MAX, &text);
	if (status < 0)
		return fail(err, status, "read the broker's orders");

	bool is_understood = true;
	for (size_t at = 0; is_understood && at < text.size; at += strlen(text.data + at) + 1) {
		int order = text.data[at] - FIRST_TAG;
		is_understood = order >= 0 && order < ORDER_COUNT;
		if (is_understood)
			strings_add(pool, &orders->lists[order],
				    pool_string(pool, text.data + at + 1));
	}
	const char *version = broker_order(orders, ORDER_VERSION);
	if (!is_understood || !version || !same(version, HUTCH_VERSION))
		return refuse(err, BROKER_PROGRAM
			      " is of another version than hutch. Install both again");
	return pool_check(pool, err);
}
