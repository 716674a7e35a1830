SGX_SDK ?= /opt/intel/sgxsdk
SGX_MODE ?= SIM
SIGNING_KEY ?= Enclave/test_key.pem

SGX_LIBRARY_PATH := $(SGX_SDK)/lib64
SGX_EDGER8R := $(SGX_SDK)/bin/x64/sgx_edger8r
SGX_ENCLAVE_SIGNER := $(SGX_SDK)/bin/x64/sgx_sign
SGX_COMMON_FLAGS := -O2 -g -Wall -Wextra -IInclude -I"$(SGX_SDK)/include" $(CFLAGS)

ifeq ($(SGX_MODE), HW)
    Urts_Name := sgx_urts
    Trts_Name := sgx_trts
    Service_Name := sgx_tservice
else
    Urts_Name := sgx_urts_sim
    Trts_Name := sgx_trts_sim
    Service_Name := sgx_tservice_sim
endif

Untrusted_Objects := App/Enclave_u.o App/App.o
Untrusted_C_Flags := $(SGX_COMMON_FLAGS)
Untrusted_Libs := -L"$(SGX_LIBRARY_PATH)" -l$(Urts_Name) -lpthread

Trusted_Objects := Enclave/Enclave_t.o Enclave/Enclave.o
Trusted_C_Flags := $(SGX_COMMON_FLAGS) -nostdinc -I"$(SGX_SDK)/include/tlibc" \
	-fpie -fvisibility=hidden -fstack-protector
Trusted_Libs := -nostdlib -L"$(SGX_LIBRARY_PATH)" \
	-Wl,--whole-archive -l$(Trts_Name) -Wl,--no-whole-archive \
	-Wl,--start-group -lsgx_tstdc -lsgx_tcrypto -l$(Service_Name) -Wl,--end-group \
	-Wl,-pie,-eenclave_entry,-Bstatic,-Bsymbolic,--no-undefined,--export-dynamic \
	-Wl,--defsym,__ImageBase=0 -Wl,-z,relro,-z,now,-z,noexecstack

.PHONY: all clean
all: app enclave.signed.so

App/Enclave_u.h: Enclave/Enclave.edl
	cd App && "$(SGX_EDGER8R)" --untrusted ../$< \
		--search-path ../Enclave --search-path "$(SGX_SDK)/include"

App/Enclave_u.c: App/Enclave_u.h ;

App/%.o: App/%.c App/Enclave_u.h App/host.h Include/traffic.h
	$(CC) $(Untrusted_C_Flags) -c $< -o $@

app: $(Untrusted_Objects)
	$(CC) $^ -o $@ $(Untrusted_Libs)

Enclave/Enclave_t.h: Enclave/Enclave.edl
	cd Enclave && "$(SGX_EDGER8R)" --trusted ../$< \
		--search-path ../Enclave --search-path "$(SGX_SDK)/include"

Enclave/Enclave_t.c: Enclave/Enclave_t.h ;

Enclave/%.o: Enclave/%.c Enclave/Enclave_t.h Include/traffic.h
	$(CC) $(Trusted_C_Flags) -c $< -o $@

enclave.so: $(Trusted_Objects)
	$(CC) $^ -o $@ $(Trusted_Libs)

# For testing only: the SDK's key where it has one, else a new one.
$(SIGNING_KEY):
	cp "$(SGX_SDK)/test_key.pem" $@ 2>/dev/null || openssl genrsa -3 -out $@ 3072

enclave.signed.so: enclave.so Enclave/Enclave.config.xml $(SIGNING_KEY)
	"$(SGX_ENCLAVE_SIGNER)" sign -enclave $< -out $@ \
		-config Enclave/Enclave.config.xml -key $(SIGNING_KEY)

clean:
	$(RM) app enclave.so enclave.signed.so $(Untrusted_Objects) $(Trusted_Objects) \
		App/Enclave_u.[ch] Enclave/Enclave_t.[ch]
