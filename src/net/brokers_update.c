/* Changes the rules and the published ports of brokers that serve, and starts those that are new.
 */
#include "base/json.h"
#include "net/brokers.h"
#include "net/brokers_state.h"
#include "net/plan.h"
#include "net/rules/proxy.h"
#include "net/trust_store.h"

void brokers_log_update(const struct brokers *brokers, const char *change)
{
	if (brokers->log_fd >= 0)
		log_append(brokers->log_fd, "update",
			   json_pack("{so}", "message", json_printable(change)));
}

/* Has the inward broker serve the sockets that are new. */
static int serve_published(struct brokers *brokers, struct error *err)
{
	struct broker_process *inward = &brokers->all[BROKER_INWARD];
	if (brokers->published.sockets.count == 0)
		return 0;
	if (inward->channel_fd < 0)
		*inward = (struct broker_process){ -1, -1 };
	if ((inward->channel_fd < 0 && brokers_start_one(brokers, BROKER_INWARD, err) < 0) ||
	    brokers_connect_inward(brokers, err) < 0) {
		listenings_close(&brokers->published.sockets);
		brokers_lose(brokers, BROKER_INWARD);
		return err->code;
	}
	broker_send(inward->channel_fd, (struct broker_message){ TO_BROKER_GO, .go = { -1 } });
	return 0;
}

/* A port is closed by ending the broker. The others are opened again. */
static int update_inward(struct brokers *brokers, const struct port_set *listening,
			 struct error *err)
{
	const struct network_policy *network = &brokers->plan->policy->network;
	if (published_drop(&brokers->published, network, listening)) {
		broker_end(&brokers->all[BROKER_INWARD]);
		brokers->all[BROKER_INWARD] = (struct broker_process){ -1, -1 };
		published_reopen(&brokers->published);
	}
	return published_follow(&brokers->published, network, err) ?: serve_published(brokers, err);
}

int brokers_publish(struct brokers *brokers, uint16_t port, const struct port_set *listening,
		    struct error *err)
{
	if (brokers->published.count == NETWORK_PORTS_MAX &&
	    update_inward(brokers, listening, err) < 0)
		return err->code;
	return published_add(&brokers->published, port, err) ?: serve_published(brokers, err);
}

bool brokers_read_tls(const struct brokers *brokers)
{
	return brokers && brokers->reads_tls;
}

const struct published *brokers_published(const struct brokers *brokers)
{
	return &brokers->published;
}

/* In a run, only a proxy is verified against the certificates, and nothing inside changes. */
static int start_deferred(struct brokers *brokers, int scratch_fd, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings trusted = { 0 };
	struct broker_config config = brokers->plan->broker;
	if (plan_find_proxies(&pool, &config, err) < 0)
		return err->code;
	if (brokers->reads_tls || proxy_variable(PROXY_FOR_HTTPS) ||
	    proxy_variable(PROXY_FOR_HTTP)) {
		trust_store_read_system(&pool, &trusted);
		trust_store_configure(&pool, &trusted, &config);
	}

	struct broker_message reply;
	if (pool_check(&pool, err) < 0 || brokers_start_one(brokers, BROKER_OUTWARD, err) < 0 ||
	    brokers_open_store(brokers, NULL, err) < 0 ||
	    brokers_open_log(brokers, NULL, err) < 0 ||
	    brokers_send_config(brokers, BROKER_OUTWARD, config, brokers->log_fd, err) < 0 ||
	    brokers_await_authority(brokers, &reply, err) < 0 ||
	    broker_await_ready(&brokers->all[BROKER_OUTWARD], err) < 0)
		return err->code;
	return brokers->reads_tls
		       ? trust_store_write(&pool, &trusted, trusted.count, reply.authority.text,
					   brokers_write_to_guide, &scratch_fd, err)
		       : 0;
}

static int send_rules(struct brokers *brokers, struct error *err)
{
	struct result dropped = { 0 };
	bool is_taken = brokers_send_config(brokers, BROKER_OUTWARD, (struct broker_config){ 0 },
					    -1, err) == 0 &&
			brokers_await_reply(brokers, BROKER_OUTWARD, BROKER_RELOADING,
					    &(struct broker_message){ 0 }, &dropped);
	result_free(&dropped);
	return is_taken ? 0 : refuse(err, "the broker did not take the new rules");
}

/* A broker that may have missed a rule is ended, which closes the network. */
static int update_outward(struct brokers *brokers, int users_fd, int scratch_fd, struct error *err)
{
	const struct network_policy *network = &brokers->plan->policy->network;
	struct broker_process *outward = &brokers->all[BROKER_OUTWARD];
	if (outward->was_lost)
		return refuse(
			err,
			"the sandbox's broker has ended. Stop the sandbox, and start it again");
	if (brokers_are_deferred(brokers) && !network_has_egress(network))
		return 0;

	struct listenings inside = { 0 };
	int status = brokers_are_deferred(brokers) ? start_deferred(brokers, scratch_fd, err)
						   : send_rules(brokers, err);
	bool is_done = status == 0 &&
		       network_extend(brokers->network, users_fd, network, &inside, err) == 0 &&
		       broker_hand_over(outward, &inside, err) == 0;
	listenings_close(&inside);
	if (!is_done)
		brokers_lose(brokers, BROKER_OUTWARD);
	return is_done ? 0 : err->code;
}

int brokers_update(struct brokers *brokers, int users_fd, int scratch_fd, struct error *err)
{
	int status = update_inward(brokers, NULL, err)
			     ?: update_outward(brokers, users_fd, scratch_fd, err);
	brokers_let_serve(brokers, scratch_fd);
	return status;
}
