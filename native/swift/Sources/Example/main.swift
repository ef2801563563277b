// The Swift wrapper, on a file of raw grey frames: Example model.gap WORK FRAMES WIDTH HEIGHT
import Foundation
import GapEdge

let arguments = CommandLine.arguments
let (bundle, work) = (URL(fileURLWithPath: arguments[1]), URL(fileURLWithPath: arguments[2]))
let video = try Data(contentsOf: URL(fileURLWithPath: arguments[3]))
let (width, height) = (Int(arguments[4])!, Int(arguments[5])!)

@MainActor @discardableResult
func eachFrame<Result>(_ use: (Image) throws -> Result) rethrows -> [Result] {
    try stride(from: 0, to: video.count, by: width * height).map { start in
        try video[start..<start + width * height].withUnsafeBytes {
            try use(Image(.grey, width: width, height: height, planes: [.init($0)]))
        }
    }
}

var settings = Settings()
settings.threads = 1
let adaptation = try Adaptation(
    bundle: bundle, out: work.appendingPathComponent("adapted"),
    frames: work.appendingPathComponent("frames"), settings: settings)
let classifier = try Classifier(model: adaptation.out, threads: 1)
do {
    _ = try adaptation.run()
} catch let error as GapEdgeError where error.code == .tooFew {
    print(error.message)
}

try eachFrame { try adaptation.add($0) }
var record = try adaptation.run { $0.fraction < 0.1 }
print("\(record.reasonCode), with \(try adaptation.info().images) frames.")
while record.outcome == .paused {
    record = try adaptation.run(maxSeconds: 1)
}
print("\(record.outcome): \(record.reason)")

let shipped = try eachFrame { try classifier.predict($0).label }
try classifier.refresh()
let adapted = try eachFrame { try classifier.predict($0).label }
print("\(zip(shipped, adapted).filter { $0 != $1 }.count) labels changed.")

try adaptation.rollback()
try classifier.refresh()
let rolledBack = try eachFrame { try classifier.predict($0).label }
precondition(adapted != shipped && rolledBack == shipped)
try adaptation.releaseHold()
print("Rolled back.")
