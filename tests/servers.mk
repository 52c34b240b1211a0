.PHONY: servers server-postgres server-nginx

prepare test-runtime: servers

export MM_TEST_SERVERS = $(CACHE)/servers

has_server = node -e 'import("./tests/support/servers.js").then((it) => process.exit(it.findProgram("$(1)") ? 0 : 1))'
from_conda = micromamba create -q -y -p "$(MM_TEST_SERVERS)/$(1)" --override-channels -c conda-forge $(1)

# The real servers that the tests of remote agents start. One that is installed already is used.
servers: server-postgres server-nginx

# Root's tests run PostgreSQL as nobody, who cannot read root's cache, so root gets Debian's.
server-postgres:
	@$(call has_server,initdb) || if [ "$$(id -u)" = 0 ]; \
		then apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends postgresql; \
		else $(call from_conda,postgresql); \
	fi || $(call skip,PostgreSQL could not be installed)

# Debian's is only unpacked, as installing it would start a web server on port 80. It comes second, as apt takes one caller.
server-nginx: server-postgres
	@$(call has_server,nginx) || $(call from_conda,nginx) || ( \
		mkdir -p "$(MM_TEST_SERVERS)" && cd "$(MM_TEST_SERVERS)" && { [ "$$(id -u)" != 0 ] || apt-get update -qq; } && \
		apt-get download -qq nginx && dpkg -x nginx_*.deb nginx && rm nginx_*.deb \
	) || $(call skip,nginx could not be installed)
