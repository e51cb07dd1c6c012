/* Runs whichever model the receiver holds in TensorFlow Lite Micro, and judges each new one.
 *
 * `blobtool export --format tflite-micro -o kws.h` writes a subclass with its own resolver and
 * arena. Before each inference:
 *
 *     if (!model.update(&receiver)) return;      there is no model that runs
 *     model.set_input(features, count);
 *     if (model.invoke()) score = model.output(0);
 */
#ifndef BLOB_TFLITE_MICRO_H
#define BLOB_TFLITE_MICRO_H

#include <math.h>
#include <string.h>

#include <new>

#include "blob_receiver.h"
#include "blob_view.h"
#include "tensorflow/lite/micro/arena_allocator/single_arena_buffer_allocator.h"
#include "tensorflow/lite/micro/memory_planner/greedy_memory_planner.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/micro/micro_resource_variable.h"
#include "tensorflow/lite/schema/schema_utils.h"

namespace blob {

/* TFLite Micro gives one error for a small arena and for a kernel's refusal. This allocator and
 * planner work as its own, and note which it was. */
class WatchedArena : public tflite::SingleArenaBufferAllocator {
  public:
    WatchedArena(uint8_t *arena, size_t size) : SingleArenaBufferAllocator(arena, size) {}

    uint8_t *AllocatePersistentBuffer(size_t size, size_t alignment) override {
        return note(SingleArenaBufferAllocator::AllocatePersistentBuffer(size, alignment));
    }
    uint8_t *AllocateTemp(size_t size, size_t alignment) override {
        return note(SingleArenaBufferAllocator::AllocateTemp(size, alignment));
    }
    TfLiteStatus ResizeBuffer(uint8_t *buffer, size_t size, size_t alignment) override {
        TfLiteStatus status = SingleArenaBufferAllocator::ResizeBuffer(buffer, size, alignment);
        ran_out |= status != kTfLiteOk;
        return status;
    }

    /* Planning comes after every kernel has agreed, and fails only for lack of room. */
    struct Planner : tflite::GreedyMemoryPlanner {
        TfLiteStatus Init(unsigned char *scratch, int size) override {
            has_begun = true;
            return GreedyMemoryPlanner::Init(scratch, size);
        }
        static void operator delete(void *) {}
        bool has_begun = false;
    } planner;

    bool was_too_small() const { return ran_out || planner.has_begun; }
    static void operator delete(void *) {}

  private:
    uint8_t *note(uint8_t *memory) {
        ran_out |= !memory;
        return memory;
    }
    bool ran_out = false;
};

class TfliteModel {
  public:
    typedef blob_status (*Activate)(blob_receiver *receiver, uint32_t partition);

    /* `arena` is 16-byte aligned. */
    TfliteModel(const tflite::MicroOpResolver &resolver, uint8_t *arena, size_t arena_size,
                uint32_t partition = 0)
        : resolver_(resolver), arena_(arena), arena_size_(arena_size), partition_(partition) {}
    TfliteModel(const TfliteModel &) = delete;
    TfliteModel &operator=(const TfliteModel &) = delete;

    /* Set this to false to judge a model yourself. One that passes its self-test then stays on
     * trial until you call blob_confirm or blob_revert. */
    bool confirms = true;

    /* Switches to a pending model, and keeps it only if it loads and passes its probe. Returns
     * whether a model is ready. With `ram`, models run from a copy there. With the fleet client,
     * give an `activate` that calls blob_fleet_activate. A model is reverted with one of:
     *   BLOB_RELEASE_E_FORMAT    it is not a whole .tflite model of this runtime's schema
     *   BLOB_RELEASE_E_OPERATOR  the resolver lacks one; the detail is its number in the schema
     *   BLOB_RELEASE_E_ARENA     the arena ran out
     *   BLOB_RELEASE_E_IO        its probe does not fit its inputs
     *   BLOB_E_ALLOCATION        a kernel refused it, as for a type that the kernel does not have
     *   BLOB_E_SELF_TEST         it did not run, or missed the probe; the detail is the output */
    bool update(blob_receiver *receiver, Activate activate = blob_activate, void *ram = nullptr,
                uint32_t ram_size = 0) {
        if (!receiver) return false;
        receiver_ = receiver;
        switch_to_pending(activate);
        if (!is_current()) load(ram, ram_size);
        if (error_ == BLOB_BUSY) release(); /* the copy must wait for an update's hash */
        if (held_.hash && error_ != BLOB_OK && on_trial()) {
            const blob_status reason = error_;
            release();
            blob_revert(receiver_, partition_, reason, detail_);
            load(ram, ram_size);
        }
        if (interpreter_ && confirms && on_trial()) blob_confirm(receiver_, partition_);
        return interpreter_ != nullptr;
    }

    /* The same with a blob_ota_guard, under Zephyr and ESP-IDF. */
    template <class Guard> auto update(const Guard &guard) -> decltype(guard.receiver, true) {
        return update(guard.receiver, guard.activate, guard.ram, guard.ram_size);
    }

    /* Quantizes by the model's own scale. False if the input has another size. */
    bool set_input(const float *values, size_t count, size_t input = 0) {
        TfLiteTensor *tensor = interpreter_ ? interpreter_->input(input) : nullptr;
        if (!tensor || !count || count != count_of(tensor)) return false;
        for (size_t i = 0; i < count; i++) {
            switch (tensor->type) {
            case kTfLiteInt8:
                tensor->data.int8[i] = (int8_t)quantize(tensor, values[i], -128, 127);
                break;
            case kTfLiteUInt8:
                tensor->data.uint8[i] = (uint8_t)quantize(tensor, values[i], 0, 255);
                break;
            case kTfLiteInt16:
                tensor->data.i16[i] = (int16_t)quantize(tensor, values[i], -32768, 32767);
                break;
            default: tensor->data.f[i] = values[i];
            }
        }
        return true;
    }

    bool invoke() { return interpreter_ && interpreter_->Invoke() == kTfLiteOk; }

    size_t output_count(size_t output = 0) const {
        return interpreter_ ? count_of(interpreter_->output(output)) : 0;
    }

    /* One value, dequantized. NaN if there is none. */
    float output(size_t index, size_t output = 0) const {
        if (index >= output_count(output)) return NAN;
        const TfLiteTensor *tensor = interpreter_->output(output);
        if (tensor->type == kTfLiteFloat32) return tensor->data.f[index];
        const int32_t value = tensor->type == kTfLiteInt8    ? tensor->data.int8[index]
                              : tensor->type == kTfLiteUInt8 ? tensor->data.uint8[index]
                                                             : tensor->data.i16[index];
        return (float)(value - tensor->params.zero_point) * scale_of(tensor);
    }

    /* These are good until the next update. */
    tflite::MicroInterpreter *interpreter() const { return interpreter_; }
    const blob_view *view() const { return &view_; } /* for the model's keys, such as its labels */
    const uint8_t *hash() const { return held_.hash; }

    bool on_trial() const { return describe().trial; }
    blob_status error() const { return error_; } /* why no model is ready */

    /* Lets go of the model until the next update, as one slot needs before a full image. */
    void release() {
        tear_down();
        blob_let_go(receiver_, &held_);
        view_ = blob_view();
        error_ = BLOB_E_NO_MODEL;
    }

  private:
    blob_report describe() const {
        blob_report report = blob_report();
        if (receiver_) blob_describe(receiver_, partition_, &report);
        return report;
    }

    bool is_current() const { return held_.hash && held_.hash == describe().active; }

    /* With one slot the old model must go first, and the new one is then written in steps. */
    void switch_to_pending(Activate activate) {
        if (!describe().pending) return;
        blob_status status = activate(receiver_, partition_);
        if (status == BLOB_E_HELD) {
            release();
            status = activate(receiver_, partition_);
        }
        while (status == BLOB_BUSY) status = blob_step(receiver_, nullptr);
    }

    void load(void *ram, uint32_t ram_size) {
        release();
        detail_ = 0;
        error_ = blob_hold(receiver_, partition_, &held_);
        if (error_ == BLOB_OK && ram) error_ = blob_copy_model(receiver_, &held_, ram, ram_size);
        if (error_ == BLOB_OK) error_ = build();
        if (error_ == BLOB_OK && held_.trial) {
            error_ = self_test();
            if (error_ == BLOB_OK) error_ = build(); /* a model with state must forget the test */
        }
        if (error_ != BLOB_OK) tear_down();
    }

    /* Looks for an operator that the resolver lacks, and counts the model's variables. */
    blob_status survey(const tflite::Model *model, int *variables) {
        for (const tflite::SubGraph *graph : *model->subgraphs()) {
            for (uint32_t i = 0; graph->operators() && i < graph->operators()->size(); i++) {
                const tflite::OperatorCode *code =
                    model->operator_codes()->Get(graph->operators()->Get(i)->opcode_index());
                const TFLMRegistration *kernel;
                if (tflite::GetRegistrationFromOpCode(code, resolver_, &kernel) != kTfLiteOk) {
                    detail_ = (uint32_t)tflite::GetBuiltinCode(code);
                    return BLOB_RELEASE_E_OPERATOR;
                }
                *variables += tflite::GetBuiltinCode(code) == tflite::BuiltinOperator_VAR_HANDLE;
            }
        }
        return BLOB_OK;
    }

    blob_status build() {
        tear_down();
        if (blob_view_open(&view_, held_.data, held_.size) != BLOB_VIEW_OK ||
            view_.form != BLOB_FORM_WHOLE || !tflite::ModelBufferHasIdentifier(held_.data) ||
            tflite::GetModel(held_.data)->version() != TFLITE_SCHEMA_VERSION) {
            return BLOB_RELEASE_E_FORMAT;
        }
        const tflite::Model *model = tflite::GetModel(held_.data);
        int variables = 0;
        if (blob_status lack = survey(model, &variables)) return lack;
        WatchedArena *arena = new (allocator_memory_) WatchedArena(arena_, arena_size_);
        tflite::MicroAllocator *allocator = tflite::MicroAllocator::Create(arena, &arena->planner);
        interpreter_ = new (interpreter_memory_) tflite::MicroInterpreter(
            model, resolver_, allocator,
            variables ? tflite::MicroResourceVariables::Create(allocator, variables) : nullptr);
        if (interpreter_->AllocateTensors() == kTfLiteOk) return BLOB_OK;
        interpreter_ = nullptr; /* its destructor would walk records that were never filled in */
        return arena->was_too_small() ? (blob_status)BLOB_RELEASE_E_ARENA : BLOB_E_ALLOCATION;
    }

    void tear_down() {
        if (interpreter_) interpreter_->~MicroInterpreter();
        interpreter_ = nullptr;
    }

    /* Without a probe, the model only has to run. `detail_` is the number of a wrong output. */
    blob_status self_test() {
        blob_sample sample;
        const bool has_probe = blob_view_probe_input(&view_, 0, &sample) == BLOB_VIEW_OK;
        for (uint32_t i = 0; i < interpreter_->inputs_size(); i++) {
            TfLiteTensor *input = interpreter_->input(i);
            memset(input->data.raw, 0, input->bytes);
            if (!has_probe) continue;
            if (blob_view_probe_input(&view_, i, &sample) || sample.size != input->bytes) {
                return BLOB_RELEASE_E_IO;
            }
            memcpy(input->data.raw, sample.data, sample.size);
        }
        if (!invoke()) return BLOB_E_SELF_TEST;
        for (; has_probe && detail_ < interpreter_->outputs_size(); detail_++) {
            const TfLiteTensor *found = interpreter_->output(detail_);
            if (!blob_view_probe_matches(&view_, detail_, found->data.raw,
                                         (uint32_t)found->bytes)) {
                return BLOB_E_SELF_TEST;
            }
        }
        detail_ = 0;
        return BLOB_OK;
    }

    /* 0 for a type that is not converted. Use interpreter() for those. */
    static size_t count_of(const TfLiteTensor *tensor) {
        switch (tensor ? tensor->type : kTfLiteNoType) {
        case kTfLiteInt8:
        case kTfLiteUInt8: return tensor->bytes;
        case kTfLiteInt16: return tensor->bytes / 2;
        case kTfLiteFloat32: return tensor->bytes / 4;
        default: return 0;
        }
    }

    static float scale_of(const TfLiteTensor *tensor) {
        return tensor->params.scale > 0 ? tensor->params.scale : 1;
    }

    /* Clamps before it converts, so that NaN and infinity are harmless. */
    static int32_t quantize(const TfLiteTensor *tensor, float value, float least, float most) {
        const float step = roundf(value / scale_of(tensor)) + (float)tensor->params.zero_point;
        return (int32_t)fminf(fmaxf(step, least), most);
    }

    const tflite::MicroOpResolver &resolver_;
    uint8_t *const arena_;
    const size_t arena_size_;
    const uint32_t partition_;
    blob_receiver *receiver_ = nullptr;
    blob_model held_ = blob_model();
    blob_view view_ = blob_view();
    blob_status error_ = BLOB_E_NO_MODEL;
    uint32_t detail_ = 0;
    tflite::MicroInterpreter *interpreter_ = nullptr;
    alignas(WatchedArena) uint8_t allocator_memory_[sizeof(WatchedArena)];
    alignas(tflite::MicroInterpreter) uint8_t interpreter_memory_[sizeof(tflite::MicroInterpreter)];
};

} // namespace blob

#endif
