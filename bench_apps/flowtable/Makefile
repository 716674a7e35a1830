SGX_SDK ?= /opt/intel/sgxsdk
SGX_MODE ?= SIM
SIGNING_KEY ?= Enclave/test_key.pem

libdir := $(SGX_SDK)/lib64
edger8r := $(SGX_SDK)/bin/x64/sgx_edger8r
signer := $(SGX_SDK)/bin/x64/sgx_sign
common_cflags := -O2 -g -Wall -Wextra -I"$(SGX_SDK)/include" $(CFLAGS)

ifneq ($(SGX_MODE), HW)
    sim := _sim
endif

u_objects := App/Enclave_u.o App/App.o
u_cflags := $(common_cflags)
u_ldlibs := -L"$(libdir)" -lsgx_urts$(sim) -lpthread

t_objects := Enclave/Enclave_t.o Enclave/Enclave.o
t_cflags := $(common_cflags) -nostdinc -I"$(SGX_SDK)/include/tlibc" \
	-fpie -fvisibility=hidden -fstack-protector
t_ldlibs := -nostdlib -L"$(libdir)" \
	-Wl,--whole-archive -lsgx_trts$(sim) -Wl,--no-whole-archive \
	-Wl,--start-group -lsgx_tstdc -lsgx_tcrypto -lsgx_tservice$(sim) -Wl,--end-group \
	-Wl,-pie,-eenclave_entry,-Bstatic,-Bsymbolic,--no-undefined,--export-dynamic \
	-Wl,--defsym,__ImageBase=0 -Wl,-z,relro,-z,now,-z,noexecstack

.PHONY: all clean
all: app enclave.signed.so

App/Enclave_u.h: Enclave/Enclave.edl
	"$(edger8r)" --untrusted $< --untrusted-dir App \
		--search-path Enclave --search-path "$(SGX_SDK)/include"

App/Enclave_u.c: App/Enclave_u.h ;

App/%.o: App/%.c App/Enclave_u.h App/host.h
	$(CC) $(u_cflags) -c $< -o $@

app: $(u_objects)
	$(CC) $^ -o $@ $(u_ldlibs)

Enclave/Enclave_t.h: Enclave/Enclave.edl
	"$(edger8r)" --trusted $< --trusted-dir Enclave \
		--search-path Enclave --search-path "$(SGX_SDK)/include"

Enclave/Enclave_t.c: Enclave/Enclave_t.h ;

Enclave/%.o: Enclave/%.c Enclave/Enclave_t.h
	$(CC) $(t_cflags) -c $< -o $@

enclave.so: $(t_objects)
	$(CC) $^ -o $@ $(t_ldlibs)

# For testing only: the SDK's key where it has one, else a new one.
$(SIGNING_KEY):
	cp "$(SGX_SDK)/test_key.pem" $@ 2>/dev/null || openssl genrsa -3 -out $@ 3072

enclave.signed.so: enclave.so Enclave/Enclave.config.xml $(SIGNING_KEY)
	"$(signer)" sign -enclave $< -out $@ \
		-config Enclave/Enclave.config.xml -key $(SIGNING_KEY)

clean:
	$(RM) app enclave.so enclave.signed.so $(u_objects) $(t_objects) \
		App/Enclave_u.[ch] Enclave/Enclave_t.[ch]
