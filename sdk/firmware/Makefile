# Builds the example for one board: make [BOARD=mps2-an385] [OUT=build]
BOARD ?= mps2-an385
OUT ?= build
CROSS ?= arm-none-eabi-
CPU ?= -mcpu=cortex-m3 -mthumb

FLAGS = $(CPU) -std=c11 -Os -ffreestanding -ffunction-sections -fdata-sections -fstack-usage \
	-Wall -Wextra -Werror -Wno-missing-field-initializers -Iinclude -Iexample
SOURCES = $(wildcard src/*.c) example/pump.c boards/$(BOARD)/board.c

$(OUT)/pump.elf: $(SOURCES) $(wildcard include/wiregraph/*.h src/*.h) boards/$(BOARD)/board.ld
	mkdir -p $(OUT)
	$(CROSS)gcc $(FLAGS) -nostdlib -T boards/$(BOARD)/board.ld -Wl,--gc-sections -o $@ $(SOURCES) -lgcc
