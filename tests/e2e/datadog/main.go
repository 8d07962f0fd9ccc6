// Command datadog-translator reads OTLP/JSON requests, one a line, and passes them through the translator that
// Datadog's Agent and exporter use. It prints what they would submit, as one JSON object a line, and uses no network.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/DataDog/datadog-agent/pkg/opentelemetry-mapping-go/otlp/attributes"
	"github.com/DataDog/datadog-agent/pkg/opentelemetry-mapping-go/otlp/metrics"
	"github.com/DataDog/datadog-agent/pkg/util/quantile"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// printer takes the translator's results. The embedded interface is nil, so a result of any other kind panics.
type printer struct {
	metrics.Consumer
}

func (printer) ConsumeTimeSeries(
	_ context.Context, dimensions *metrics.Dimensions, kind metrics.DataType, _ uint64, _ int64, value float64,
) {
	printLine(map[string]any{"name": dimensions.Name(), "is_count": kind == metrics.Count, "value": value})
}

func (printer) ConsumeSketch(
	_ context.Context, dimensions *metrics.Dimensions, _ uint64, _ int64, sketch *quantile.Sketch,
) {
	printLine(map[string]any{
		"name":  dimensions.Name(),
		"count": sketch.Basic.Cnt,
		"sum":   sketch.Basic.Sum,
		"min":   sketch.Basic.Min,
		"max":   sketch.Basic.Max,
	})
}

func printLine(fields map[string]any) {
	check(json.NewEncoder(os.Stdout).Encode(fields))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	telemetry := componenttest.NewNopTelemetrySettings()
	attributeTranslator, err := attributes.NewTranslator(telemetry)
	check(err)
	translator, err := metrics.NewDefaultTranslator(telemetry, attributeTranslator)
	check(err)

	input := json.NewDecoder(os.Stdin)
	for input.More() {
		var line json.RawMessage
		check(input.Decode(&line))
		request, err := (&pmetric.JSONUnmarshaler{}).UnmarshalMetrics(line)
		check(err)
		_, err = translator.MapMetrics(context.Background(), request, printer{}, nil)
		check(err)
	}
}
