SGX_SDK ?= /opt/intel/sgxsdk
SGX_MODE ?= SIM
SIGNING_KEY ?= Enclave/test_key.pem

SGX_LIBRARY_PATH := $(SGX_SDK)/lib64
SGX_EDGER8R := $(SGX_SDK)/bin/x64/sgx_edger8r
SGX_ENCLAVE_SIGNER := $(SGX_SDK)/bin/x64/sgx_sign
SGX_COMMON_FLAGS := -O2 -g -Wall -Wextra -I"$(SGX_SDK)/include" $(CFLAGS)

ifeq ($(SGX_MODE), HW)
    Urts_Library_Name := sgx_urts
    Trts_Library_Name := sgx_trts
    Service_Library_Name := sgx_tservice
else
    Urts_Library_Name := sgx_urts_sim
    Trts_Library_Name := sgx_trts_sim
    Service_Library_Name := sgx_tservice_sim
endif

App_Objects := App/Enclave_u.o App/App.o
App_C_Flags := $(SGX_COMMON_FLAGS)
App_Link_Flags := -L"$(SGX_LIBRARY_PATH)" \
	-Wl,--whole-archive -lsgx_uswitchless -Wl,--no-whole-archive -l$(Urts_Library_Name) -lpthread

Enclave_Objects := Enclave/Enclave_t.o Enclave/Enclave.o
Enclave_C_Flags := $(SGX_COMMON_FLAGS) -nostdinc -I"$(SGX_SDK)/include/tlibc" \
	-fpie -fvisibility=hidden -fstack-protector
Enclave_Link_Flags := -nostdlib -L"$(SGX_LIBRARY_PATH)" \
	-Wl,--whole-archive -lsgx_tswitchless -l$(Trts_Library_Name) -Wl,--no-whole-archive \
	-Wl,--start-group -lsgx_tstdc -lsgx_tcrypto -l$(Service_Library_Name) -Wl,--end-group \
	-Wl,-pie,-eenclave_entry,-Bstatic,-Bsymbolic,--no-undefined,--export-dynamic \
	-Wl,--defsym,__ImageBase=0 -Wl,-z,relro,-z,now,-z,noexecstack

.PHONY: all clean
all: $(SIGNING_KEY) app small.signed.so large.signed.so

App/Enclave_u.h: Enclave/Enclave.edl
	cd App && "$(SGX_EDGER8R)" --untrusted ../$< \
		--search-path ../Enclave --search-path "$(SGX_SDK)/include"

App/Enclave_u.c: App/Enclave_u.h ;

App/%.o: App/%.c App/Enclave_u.h
	$(CC) $(App_C_Flags) -c $< -o $@

app: $(App_Objects)
	$(CC) $^ -o $@ $(App_Link_Flags)

Enclave/Enclave_t.h: Enclave/Enclave.edl
	cd Enclave && "$(SGX_EDGER8R)" --trusted ../$< \
		--search-path ../Enclave --search-path "$(SGX_SDK)/include"

Enclave/Enclave_t.c: Enclave/Enclave_t.h ;

Enclave/%.o: Enclave/%.c Enclave/Enclave_t.h
	$(CC) $(Enclave_C_Flags) -c $< -o $@

enclave.so: $(Enclave_Objects)
	$(CC) $^ -o $@ $(Enclave_Link_Flags)

# For testing only: the SDK's key where it has one, else a new one.
$(SIGNING_KEY):
	cp "$(SGX_SDK)/test_key.pem" $@ 2>/dev/null || openssl genrsa -3 -out $@ 3072

%.signed.so: enclave.so Enclave/%.config.xml $(SIGNING_KEY)
	"$(SGX_ENCLAVE_SIGNER)" sign -enclave $< -out $@ \
		-config Enclave/$*.config.xml -key $(SIGNING_KEY)

clean:
	$(RM) app enclave.so *.signed.so $(App_Objects) $(Enclave_Objects) \
		App/Enclave_u.[ch] Enclave/Enclave_t.[ch]
